"""The end of scan.sh: annotates what was not analysed, and sets the step's outputs from a SARIF file."""

import json
import os
import sys
from pathlib import Path
from urllib.parse import quote, unquote

sarif = sys.argv[1]
results = json.loads(Path(sarif).read_bytes())["runs"][0]["results"]
gaps = [result for result in results if result["ruleId"] == "not-analysed"]
findings = len(results) - len(gaps)

fail = os.environ["FAIL"]
for gap in gaps:
    place = gap["locations"][0]["physicalLocation"]
    # The runner decodes only these, and scanned text must not end the command.
    file, message = (
        "".join(quote(sign) if sign in special else sign for sign in text)
        for text, special in [
            (unquote(place["artifactLocation"]["uri"]), "%\r\n:,"),
            (gap["message"]["text"], "%\r\n"),
        ]
    )
    level = "warning" if fail == "false" else "error"
    print(f"::{level} file={file},line={place['region']['startLine']}::{message}")

failing = fail != "false" and (gaps or (findings and (fail == "true" or os.environ["SINCE"])))
with open(os.environ["GITHUB_OUTPUT"], "a") as outputs:
    outputs.write(f"sarif={sarif}\nfindings={findings}\nnot-analysed={len(gaps)}\n")
    outputs.write(f"fail={'true' if failing else 'false'}\n")
