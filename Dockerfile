# The GitHub App image. Runs `proofbot serve` by default, or `proofbot worker`. See docs/app.md.
ARG BASE=docker.io/library/debian:trixie-20261123-slim@sha256:8aa5a7bf5a1955bddbe7d74fcdd0b91ab30e74362a8b73af672b0481b35b44a0

FROM ${BASE} AS system
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates curl git git-lfs python3 python3-venv tini \
    && rm -rf /var/lib/apt/lists/*

FROM system AS build
WORKDIR /source
COPY .python-version .
COPY requirements requirements
COPY scripts scripts
# Debian's Python is older, so this downloads 3.15 into /opt/proofbot/python.
RUN scripts/install-python.sh /opt/proofbot && mv /opt/proofbot/installer /opt/installer
COPY . .
# dev.txt pins the version and hashes of every dependency, including the postgres extra.
RUN /opt/installer/bin/uv --system-certs pip install --python /opt/proofbot --compile-bytecode \
    --constraints requirements/dev.txt --build-constraints requirements/dev.txt ".[postgres]"

FROM system
RUN useradd --uid 10001 --create-home proofbot \
    && install -d -o proofbot -g proofbot -m 700 /var/lib/proofbot \
    && ln -s /opt/proofbot/bin/proofbot /usr/local/bin/proofbot
# Not on PATH, so that a repository's commands do not use Proofbot's Python.
COPY --from=build /opt/proofbot /opt/proofbot
USER 10001
ENV PROOFBOT_HOME=/var/lib/proofbot LANG=C.UTF-8
VOLUME /var/lib/proofbot
EXPOSE 8080
HEALTHCHECK --start-period=30s --timeout=15s \
    CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:8080/healthz"]
ENTRYPOINT ["tini", "--", "proofbot"]
CMD ["serve", "--host", "0.0.0.0"]
