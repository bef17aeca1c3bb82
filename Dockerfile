# Debian, not Alpine: the CEL library has no wheel for musl.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /src
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY scheduler scheduler
# The wheel is built apart, which keeps the build backend out of the image.
RUN python -m venv /src/backend \
 && /src/backend/bin/pip install --no-cache-dir --disable-pip-version-check --constraint requirements.lock hatchling \
 && /src/backend/bin/hatchling build --target wheel
# py-rattler only fetches the demo's control plane, and the running scheduler installs nothing.
RUN python -m venv /opt/berth \
 && /opt/berth/bin/pip install --no-cache-dir --disable-pip-version-check --constraint requirements.lock dist/*.whl \
 && /opt/berth/bin/pip uninstall --yes py-rattler setuptools pip

FROM ${BASE}
LABEL org.opencontainers.image.title="Berth" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/berth /opt/berth
# The base image ships its standard library uncompiled, and a read-only root could never cache it.
RUN python -c "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=2)"
# USER names an id that /etc/passwd lacks. NumPy's linear algebra is unused, so it needs no threads.
ENV PATH=/opt/berth/bin:$PATH USER=berth HOME=/tmp PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1 OPENBLAS_NUM_THREADS=1
USER 65532:65532
EXPOSE 10259
ENTRYPOINT ["berth"]
CMD ["run"]
