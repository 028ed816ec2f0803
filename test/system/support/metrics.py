"""Reads a gateway's metrics."""

import re
import urllib.request


def metrics_of(gateway):
    url = re.findall(r"metrics at (\S+)", gateway.log)[0]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, timeout=20) as page:
        return page.read().decode()
