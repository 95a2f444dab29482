# Build from the repository's root: docker build -f deploy/Dockerfile -t dmmi:0.2.0 .
# A client needs the same Python version and packages as this image.
ARG PYTHON_VERSION=3.11
FROM python:${PYTHON_VERSION}-slim AS wheel
WORKDIR /source
COPY pyproject.toml README.md ./
COPY dmmi dmmi
RUN pip wheel --no-cache-dir --no-deps --wheel-dir wheel .

FROM python:${PYTHON_VERSION}-slim
# More requirements, such as "s3fs" or "dask==2026.11.0".
ARG EXTRA_PACKAGES=""
COPY --from=wheel /source/wheel /opt/dmmi/wheel
# hadolint ignore=DL3013,SC2086
RUN pip install --no-cache-dir /opt/dmmi/wheel/*.whl ${EXTRA_PACKAGES} \
    && useradd --uid 1000 --no-create-home dmmi \
    && install --directory --owner dmmi --mode 700 /keys
COPY deploy/cluster.py /opt/dmmi/cluster.py
USER 1000
# Only /tmp need be writable.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
WORKDIR /tmp
ENTRYPOINT ["python", "/opt/dmmi/cluster.py"]
CMD ["--help"]
