"""Genes from a GTF or GFF3 annotation."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

import polars as pl

from locusfit.errors import InputError

_FEATURE_LINE = re.compile(r"([^\t]*\t){3}\d+\t\d+\t[^\t]*\t[-+.?]\t[.012]\t.*[= ]")
_LONGEST_INTRON, _COPY_GAP = 2_000_000, 100_000
_FIELDS = ("chrom", "source", "kind", "start", "end", "score", "strand", "frame", "attributes")


def is_annotation(lines: list[str]) -> bool:
    """Whether a file that starts with these lines is GTF or GFF3."""
    first = next((line for line in lines if line.strip() and line[0] != "#"), "")
    return lines[0].startswith("##gff-version") or _FEATURE_LINE.match(first) is not None


def parse_genes(chunks: Iterable[list[str]], name: str) -> pl.DataFrame:
    """`id name chrom start end strand` of each gene in file order, 1-based and inclusive.

    `name` and `strand` may be null. A GTF without `gene` lines gives the span of the features
    that share a `gene_id`, or several spans where its transcripts lie far apart.
    """
    genes, parts, first = [], [], 1
    for lines in chunks:
        sequence = next((i for i, line in enumerate(lines) if line == "##FASTA"), None)
        features = _features(lines[:sequence], first, name)
        genes.append(_identify(features.filter(pl.col("kind").str.contains(r"(?i)gene\s*$")), True))
        if not any(len(found) for found in genes):
            parts.append(_identify(_by_transcript(features), False))
        first += len(lines)
        if sequence is not None:
            break
    if any(len(found) for found in genes):
        return pl.concat(genes).unique(maintain_order=True)
    if any(len(found) for found in parts):
        transcripts = _spans(pl.concat(parts), ["transcript"], _LONGEST_INTRON)
        return _spans(transcripts.drop("transcript"), [], _COPY_GAP)
    raise InputError(f"{name} has no genes: no `gene` feature with an ID, and no gene_id.")


def _features(lines: list[str], first: int, name: str) -> pl.DataFrame:
    text = pl.col("text")
    features = (
        pl.DataFrame({"text": pl.Series(lines, dtype=pl.String)})
        .with_row_index("line", first)
        .filter(~text.str.contains(r"^(#|track |browser |\s*$)"))
        .select("line", text.str.splitn("\t", 9).struct.rename_fields(_FIELDS).struct.unnest())
        .with_columns(pl.col("start", "end").cast(pl.Int64, strict=False))
    )
    sound = (pl.col("start") <= pl.col("end")) & pl.col("attributes").is_not_null()
    faulty = features.filter(~sound.fill_null(False))
    if len(faulty):
        raise InputError(
            f"{name}, line {faulty['line'][0]}: not a GTF or GFF3 feature, which has nine "
            "tab-separated fields with the start and end in the fourth and fifth."
        )
    return features


def _attribute(key: str) -> pl.Expr:
    """A value in either syntax: GTF's `key "value";` or GFF3's `key=value;`."""
    value = pl.col("attributes").str.extract(rf'(?:^"?|;)\s*{key}(?:=|\s+"*)([^";]+)')
    return value.str.strip_chars()


def _by_transcript(features: pl.DataFrame) -> pl.DataFrame:
    """Joins neighbouring features of one transcript, which leaves far fewer to look at."""
    owner = {"gene": _attribute("gene_id"), "transcript": _attribute("transcript_id")}
    nearby = (pl.col("start") // _LONGEST_INTRON).alias("nearby")
    groups = features.with_columns(nearby, **owner).group_by(
        "chrom", "strand", "nearby", *owner, maintain_order=True
    )
    return groups.agg(pl.min("start"), pl.max("end"), pl.first("attributes"))


def _identify(features: pl.DataFrame, are_genes: bool) -> pl.DataFrame:
    ids, names = [_attribute("gene_id")], [_attribute("gene_name"), _attribute("gene")]
    if are_genes:
        own = _attribute("ID").str.replace(r"^gene[:-]", "")
        # GENCODE's GFF3 tells a gene's copy on Y from that on X by its ID alone.
        ids = [pl.when(own.str.ends_with("_PAR_Y")).then(own), *ids, own]
        names.append(_attribute("Name"))
    found = features.select(
        pl.coalesce(ids).alias("id"),
        pl.coalesce(names).alias("name"),
        "chrom",
        "start",
        "end",
        pl.when(pl.col("strand").is_in(["+", "-"])).then("strand").alias("strand"),
        "^transcript$",
    ).drop_nulls("id")
    for column in ("id", "name"):
        escaped = found[column].filter(found[column].str.contains("%", literal=True))
        if len(escaped):
            found = found.with_columns(pl.col(column).replace({t: unquote(t) for t in escaped}))
    return found


def _spans(features: pl.DataFrame, within: list[str], gap: int) -> pl.DataFrame:
    """Joins a gene's features that are at most `gap` apart and agree in the columns `within`."""
    keys = ["id", "chrom", "strand", *within]
    ordered = (
        features.with_row_index()
        .with_columns(owner=pl.struct(keys).rank("dense"))
        .sort("owner", "start")
    )
    # Each owner has its own stretch of one axis, so that one running maximum serves them all.
    start, end = (
        pl.col("owner").cast(pl.Int64) * (1 << 38) + pl.col(side) for side in ("start", "end")
    )
    apart = (start - end.cum_max().shift() > gap).fill_null(True)
    spans = ordered.group_by(*keys, part=apart.cum_sum()).agg(
        pl.col("name").drop_nulls().first(), pl.min("start", "index"), pl.max("end")
    )
    return spans.sort("index").select(features.columns)
