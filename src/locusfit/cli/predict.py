"""`locusfit predict`."""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from locusfit.errors import InputError, counted
from locusfit.parameters import documented
from locusfit.regression.parameters import PREDICT_PARAMETERS


@documented(
    PREDICT_PARAMETERS,
    model="The JSON file of the model.",
    table="New rows, with the columns that the model's terms use.",
    copy="Columns of the table to copy to the output, such as sample,tissue.",
    out="The table to write, in place of standard output: tab-separated, or .csv or .parquet.",
    json="Print one JSON object, with a list for each column.",
)
def predict(
    model: Path,
    table: Path,
    /,
    *,
    interval: Literal["confidence", "prediction"] = "confidence",
    level: float = 0.95,
    scale: Literal["response", "link"] = "response",
    copy: str | None = None,
    out: Annotated[Path | None, Parameter(name=["--out", "-o"])] = None,
    json: bool = False,
) -> None:
    """Apply a model stored by fit --save to each row of a table."""
    import polars as pl

    from locusfit.io.output.atomic import refuse_overwriting, replacing
    from locusfit.io.output.parts import write_parts
    from locusfit.regression.display import to_json
    from locusfit.regression.saved import load_model

    refuse_overwriting([model, table], out)
    saved = load_model(model)
    copied = list(dict.fromkeys(name.strip() for name in copy.split(","))) if copy else []
    columns = saved.predictor.read(table, copied)
    columns.require(copied)
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = saved.predict_table(columns, interval=interval, level=level, scale=scale)
    for warning in caught:
        print(f"locusfit: warning: {warning.message}", file=sys.stderr)
    if gaps := result.to_series().null_count():
        print(f"{counted(gaps, 'row')} could not be predicted, and got NA.", file=sys.stderr)
    if clash := set(copied) & set(result.columns):
        raise InputError(f"The output has its own column {min(clash)!r}. Leave it out of --copy.")
    result = pl.DataFrame([*(columns.raw[name] for name in copied), *result])
    if not json and out is not None:
        write_parts([result], out)
    elif not json:
        sys.stdout.write(result.write_csv(separator="\t", null_value="NA"))
    elif out is None:
        print(to_json(result.to_dict(as_series=False)))
    else:
        with replacing(out) as scratch:
            scratch.write_text(to_json(result.to_dict(as_series=False)) + "\n")
    if out is not None:
        print(f"Wrote {out}.", file=sys.stderr)
