# Any Debian-like image with Python 3.11 or later and venv will do as the base.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python3 -m venv --without-pip /opt/driftmon && python3 -m venv /opt/installer
WORKDIR /src
COPY requirements/image.txt requirements/
RUN /opt/installer/bin/pip --python /opt/driftmon/bin/python install --no-deps --only-binary :all: -r requirements/image.txt
COPY pyproject.toml README.md ./
COPY monitor monitor
COPY docs/runbook.md docs/
RUN /opt/installer/bin/pip --python /opt/driftmon/bin/python install --no-deps . \
    && /opt/installer/bin/pip --python /opt/driftmon/bin/python check

FROM ${BASE}
COPY --from=build /opt/driftmon /opt/driftmon
COPY deploy/driftmon-sidecar /opt/driftmon/bin/
# A new volume that is mounted on /data takes this owner.
RUN install -d -o 65532 -g 65532 /data
ENV PATH=/opt/driftmon/bin:/usr/local/bin:/usr/bin:/bin HOME=/tmp PYTHONUNBUFFERED=1
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
WORKDIR /data
EXPOSE 9464
ENTRYPOINT ["driftmon"]
CMD ["run", "--set", "http.listen=0.0.0.0:9464"]
