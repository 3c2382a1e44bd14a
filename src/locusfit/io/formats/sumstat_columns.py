"""Which column of a summary-statistics file holds what, and which allele its effects count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from locusfit.errors import InputError, listing
from locusfit.io.table.cells import name_key
from locusfit.io.table.columns import CHROM, POSITION, find_column

# For each role, its names as `name_key` spells them, the most specific first.
_NAMES = {
    "chrom": f"{' '.join(CHROM)} hg19chrc hg19chr hg18chr chrid",
    "pos": f"{' '.join(POSITION)} bppos posb37 posb38 bphg19 poshg19 poshg38 ps genpos",
    "variant_id": "rsid rsids snp snpid markername markerid rs rsnumber variantid variant marker "
    "snps id name",
    "effect_allele": "effectallele ea testedallele codedallele countedallele incallele alleleb",
    "other_allele": "otherallele noneffectallele nea oa noncodedallele decallele allelea omitted",
    "beta": "beta b effect effectsize slope es logor logodds estimate stdbeta invvarmetabeta",
    "odds_ratio": "oddsratio or hazardratio hr",
    "se": "standarderror se sebeta stderr logorse slopese betase selogor stderrlogor "
    "invvarmetasebeta",
    "z": "z zscore zstat ez tstat tstatistic stat",
    "pval": "pvalue p pval pvalnominal nompval pboltlmm pboltlmminf pwald plrt pscore pvalues "
    "frequentistaddpvalue invvarmetap",
    "mlog10p": "neglog10pvalue mlog10p mlogp log10p neglog10p neglog10pval minuslog10p lp",
    "ci_lower": "cilower orlower l95 or95l",
    "ci_upper": "ciupper orupper u95 or95u",
    "af": "effectallelefrequency eaf effectallelefreq",
    "maf": "maf minoraf minorallelefrequency",
    "n": "n obsct samplesize ss ntotal totaln totalsamplesize nmiss nsamples ncompletesamples",
    "cases": "ncase ncases nca ncas nc",
    "controls": "nctrl ncontrol ncontrols nco ncon",
    "test": "test",
    "phenotype_id": "phenotypeid geneid moleculartraitid pheid gene pid probe genename genesymbol",
}
ROLES = tuple(_NAMES)
# The GWAS Catalog keeps the authors' columns beside these, on another build and allele.
_HARMONISED = {
    "chrom": "hmchrom",
    "pos": "hmpos",
    "variant_id": "hmrsid",
    "effect_allele": "hmeffectallele",
    "other_allele": "hmotherallele",
    "beta": "hmbeta",
    "odds_ratio": "hmoddsratio",
    "ci_lower": "hmcilower",
    "ci_upper": "hmciupper",
    "af": "hmeffectallelefrequency",
}
_PAIRS = (
    ("allele1", "allele0"),
    ("a1", "a0"),
    ("a1", "a2"),
    ("allele1", "allele2"),
    ("alt", "ref"),
    ("altallele", "refallele"),
)
_FREQUENCY_OF = {
    "a1": "a1freq af1 freq1 freqa1 frqa1 frq freq af",
    "a2": "a2freq af2 freq2 freqa2 frqa2",
    "allele1": "a1freq freq1 afallele1 af",
    "allele2": "afallele2",
    "alt": "afalt altfreq altaf af",
}
_SAIGE = {"afallele2", "acallele2"}
_GEMMA = {"ps", "pwald", "plrt", "pscore"}
_METAL = {"markername", "direction", "stderr", "freq1"}
_STATISTICS = ("se", "z", "pval", "mlog10p", "ci_lower")


@dataclass(frozen=True)
class SumstatColumns:
    """`place` is each role's column. PLINK 2's other allele is whichever of `either` is not A1.

    `doubt` says why the effect allele is only a guess, if it is. Signs then agree between rows,
    but may all be the wrong way round.
    """

    place: Mapping[str, int]
    either: tuple[int, ...] = ()
    doubt: str | None = None


def find_sumstat_columns(
    header: Sequence[str], name: str, given: Mapping[str, str]
) -> SumstatColumns:
    """`given` names the columns of some roles, in place of those that would be recognised."""
    keys = [name_key(cell) for cell in header]
    found = {role: find_column(header, names.split()) for role, names in _NAMES.items()}
    if "hmeffectallele" in keys:
        found |= {role: find_column(header, [key]) for role, key in _HARMONISED.items()}
        found["z"] = None  # it is the authors', and may count the other allele
    if _GEMMA & set(keys) and found["n"] is not None and keys[found["n"]] == "nmiss":
        found["n"] = None  # the missing samples, where PLINK's NMISS counts the others
    if found["n"] is None and "zscore" in keys:  # METAL's sample-size scheme
        found["n"] = find_column(header, ["weight"])
    if _SAIGE & set(keys):  # its Tstat is a score, not a z
        found["z"] = None
    chosen = {role: _named(header, role, column, name) for role, column in given.items()}
    place = {
        role: j for role, j in found.items() if j is not None and j not in chosen.values()
    } | chosen
    if "af" not in place and "effect_allele" in place and "slope" in keys and "af" in keys:
        place["af"] = keys.index("af")
    columns = _with_alleles(header, keys, place)
    if not {"chrom", "pos"} <= place.keys() and "variant_id" not in place:
        raise _missing(name, header, "chromosome and position, or a variant ID", "pos")
    if not any(role in place for role in _STATISTICS):
        raise _missing(name, header, "standard error, z or p-value", "pval")
    return columns


def _named(header: Sequence[str], role: str, column: str, name: str) -> int:
    if role not in ROLES:
        raise InputError(f"--column: {role!r} is not one of {', '.join(ROLES)}.")
    j = header.index(column) if column in header else find_column(header, [name_key(column)])
    if j is None:
        raise InputError(f"{name} has no column {column!r}. It has {listing(header, 30)}.")
    return j


def _missing(name: str, header: Sequence[str], what: str, role: str) -> InputError:
    return InputError(
        f"{name} has no column for a {what}. It has {listing(header, 30)}. If one of those is it, "
        f"say which, as in --column {role}=NAME."
    )


def _with_alleles(header: Sequence[str], keys: list[str], place: dict[str, int]) -> SumstatColumns:
    pairs = [pair for pair in _PAIRS if set(pair) <= set(keys)]
    doubt = None
    if "effect_allele" not in place:
        if "a1" in keys and not any("a1" in pair for pair in pairs):  # PLINK
            place["effect_allele"] = keys.index("a1")
        elif pairs:
            effect, doubt = _counted_allele(pairs[0], header, keys, place)
            place["effect_allele"] = keys.index(effect)
        else:
            return SumstatColumns(place)
    effect = keys[place["effect_allele"]]
    either: tuple[int, ...] = ()
    if "other_allele" not in place:
        if own := next((pair for pair in pairs if effect in pair), None):
            place["other_allele"] = keys.index(own[own[0] == effect])
        elif pairs:
            either = tuple(map(keys.index, pairs[0]))
    frequency = find_column(header, _FREQUENCY_OF.get(effect, "").split())
    if "af" not in place and frequency is not None:
        place["af"] = frequency
    return SumstatColumns(place, either, doubt)


def _counted_allele(
    pair: tuple[str, str], header: Sequence[str], keys: list[str], place: Mapping[str, int]
) -> tuple[str, str | None]:
    """Programs number their alleles differently, so the other columns must say whose these are."""
    first, second = pair
    if second == "allele2":
        if _SAIGE & set(keys):
            return second, None
        known = bool(_METAL & set(keys))
    elif second == "a2":
        # Programs that write effects or sample sizes count A1. Those that pass on a bare z differ.
        bare = not {"beta", "odds_ratio", "n", "pval"} & place.keys()
        frequency_of = [set(_FREQUENCY_OF[allele].split()) & set(keys) for allele in pair]
        known = not bare and bool(frequency_of[0] or not frequency_of[1])
    else:
        known = True
    names = [header[keys.index(allele)] for allele in pair]
    doubt = (
        f"it does not say whether {names[0]} or {names[1]} is the effect allele. Look that up in "
        f"the study's notes, and give --effect-allele {names[0]} or --effect-allele {names[1]}"
    )
    return first, None if known else doubt
