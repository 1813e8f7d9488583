"""Look inside a map's page."""

import base64
import gzip
import json
import re


def contents(html):
    return json.loads(gzip.decompress(base64.b64decode(re.search(r'type="text/plain">(.*?)<', html)[1])))
