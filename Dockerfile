# docker build -t int64bot .    See docs/operating.md.
# The newest Python, since it can parse only the syntax that it knows.
FROM python:3.15-slim-trixie AS build
COPY pyproject.toml README.md LICENSE /source/
COPY bot /source/bot
COPY rewriters /source/rewriters
COPY templates /source/templates
RUN python3 -m venv /opt/int64bot \
    && /opt/int64bot/bin/pip install --no-cache-dir /source

FROM python:3.15-slim-trixie
# Debian keeps only the newest version of a package, so a pinned one would soon be gone.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates clang-format git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /data int64bot \
    && install --directory --owner 10001 --group 10001 --mode 700 /data
COPY --from=build /opt/int64bot /opt/int64bot
ENV PATH=/opt/int64bot/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin INT64BOT_DATA_DIR=/data LANG=C.UTF-8
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# Not /healthz: some orchestrators restart what is unhealthy, and that frees no disk and brings no database back.
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s \
    CMD ["python3", "-I", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, timeout=8); c.request('GET', '/livez'); raise SystemExit(c.getresponse().status != 200)"]
# tini reaps what a killed job leaves behind.
ENTRYPOINT ["tini", "--", "int64bot"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
