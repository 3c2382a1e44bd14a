"""The names that people give to columns, as `name_key` spells them, most specific first."""

from collections.abc import Sequence

from locusfit.io.table.cells import name_key


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


CHROM = _names(
    "chrom chr chromosome chromosomename chromosomescaffoldname chrname seqname seqnames seqid "
    "contig snpchr genechr chrsnp chrprobe"
)
TSS = _names("phenotypepos tss transcriptionstartsite transcriptionstartsitetss")
START = _names(
    "start chromstart genestart genestartbp startposition startpos startbp txstart left s1 begin"
)
END = _names("end chromend geneend geneendbp endposition endpos endbp txend right s2 stop")
POSITION = _names("pos position bp basepair basepairlocation snppos location coordinate")
# What a position under each name is multiplied by. A centimorgan stands for a million bases.
SCALES = {
    f"{prefix}{unit}": scale
    for unit, scale in (("mb", 1e6), ("mbp", 1e6), ("kb", 1e3), ("kbp", 1e3), ("cm", 1e6))
    for prefix in ("", "pos", "position", "start", "map", "geneticposition")
}
STRAND = _names("strand strd genestrand txstrand transcriptstrand orientation geneorientation")
FEATURE = _names(
    "id phenotypeid pid geneid ensemblgeneid genestableid variantid snpid rsid snp marker variant "
    "probe probeid gene orf phenotype feature featureid name genename symbol genesymbol"
)
EFFECT_ALLELE = _names("effectallele countedallele counted alt altallele")
OTHER_ALLELE = _names("otherallele noneffectallele ref refallele")
SAMPLE = _names(
    "iid id2 sample sampleid samples samplename id ids individual individualid subject subjectid "
    "subjid donor donorid participantid"
)
# These name IDs only where they hold some: a column of numbers headed `mouse` can be data.
SUBJECT = _names(
    "patient patientid participant person personid animal animalid mouse mouseid rat ratid plant "
    "plantid strain strainid accession indiv individ ind indid samplenumber sampleno rna rnaid dna "
    "dnaid genotypeid"
)
GENE_NAME = _names("genename genesymbol symbol hgncsymbol mgisymbol externalgenename")
ROW_NUMBER = ("", "x", "unnamed0", "index")  # as R and pandas name them, on saving a second time
ALLELE = EFFECT_ALLELE + OTHER_ALLELE  # among numbers, ALT is an enzyme and REF a sample
PLACE = CHROM + TSS + START + END + POSITION + STRAND + tuple(SCALES)
# No sample and no gene is called any of these.
_NOTES = _names(
    "description length genelength effectivelength transcriptlength exonlength width gccontent "
    "biotype genetype genebiotype geneid ensemblgeneid entrezid genename symbol genesymbol "
    "chr chrom chromosome seqnames start end strand entrez entrezgeneid"
)
# Columns between a matrix's IDs and its numbers. S1 and S2 are left out: they name samples too.
ANNOTATION = frozenset(PLACE + FEATURE + GENE_NAME + _NOTES + ("iid", "gid")) - frozenset(
    _names("s1 s2 left right width")
)


def is_note(name: str) -> bool:
    """Whether this is annotation, such as `Length`, wherever it stands among genes or samples."""
    return name_key(name) in _NOTES


def find_column(header: Sequence[str], wanted: Sequence[str]) -> int | None:
    """The column with the earliest of the wanted names."""
    keys = [name_key(name) for name in header]
    return next((keys.index(key) for key in wanted if key in keys), None)


def pedigree_columns(header: Sequence[str]) -> list[int]:
    """In a PLINK or an Oxford table, the columns that say who a sample is."""
    keys = [name_key(name) for name in header[:7]]
    own = _names("fid iid sid pat mat") if "iid" in keys else ()
    own = _names("id1 id2 missing") if keys[:2] == ["id1", "id2"] else own
    return [j for j, key in enumerate(keys) if key in own]


def bed_offset(header: Sequence[str]) -> int | None:
    """Where a BED header starts: 0, or 1 after row numbers. None if it is not one."""
    offset = int(not header[0])
    keys = [name_key(name) for name in header[offset : offset + 3]]
    is_bed = len(keys) == 3 and keys[0] in (*CHROM, "xchr") and keys[1] in START and keys[2] in END
    return offset if is_bed else None


def has_positions(header: Sequence[str]) -> bool:
    return None not in (find_column(header, CHROM), position_column(header))


def position_column(header: Sequence[str]) -> int | None:
    return find_column(header, (*TSS, *START, *POSITION, *SCALES))
