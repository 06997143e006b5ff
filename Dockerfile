# Two images, described in docs/container.md:
#
#   docker build --tag portcullis .                        for servers that are reached by URL
#   docker build --tag portcullis:stdio --target stdio .   with Node and uv, for stdio servers too
ARG PYTHON_IMAGE=python:3.11-slim-trixie
ARG NODE_IMAGE=node:22-trixie-slim

FROM ${NODE_IMAGE} AS node

# All that is downloaded here is named by its hash, the build backend included.
FROM ${PYTHON_IMAGE} AS build
WORKDIR /src
COPY docs/deploy/tools.lock ./
RUN python -m venv /opt/tools \
    && /opt/tools/bin/pip install --no-cache-dir --require-hashes --only-binary :all: -r tools.lock
ENV PATH=/opt/tools/bin:$PATH UV_PYTHON=/opt/gateway UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
# Dependencies first, so that a change to the source does not download them again.
COPY requirements.lock docs/deploy/extras.lock ./
RUN /usr/local/bin/python -m venv --without-pip /opt/gateway \
    && uv pip install --require-hashes --only-binary :all: -r requirements.lock -r extras.lock
COPY pyproject.toml README.md ./
COPY gateway gateway
RUN hatchling build --target wheel && uv pip install --no-deps dist/*.whl && uv pip check

FROM ${PYTHON_IMAGE} AS runtime
# The base has no bytecode, and a read-only root could keep none.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && python -m compileall -q -x '/(tests?|site-packages)/' /usr/local/lib/python3.*/ \
    && groupadd --gid 10001 gateway \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/gateway gateway \
    && install --directory --owner gateway --group gateway --mode 700 /var/lib/gateway
COPY --from=build /opt/gateway /opt/gateway
# The state is a folder within the volume, since an orchestrator keeps the volume's root for root.
ENV PATH=/opt/gateway/bin:$PATH \
    GATEWAY_POLICIES=/etc/gateway/policies \
    GATEWAY_STATE=/var/lib/gateway/state \
    XDG_CACHE_HOME=/var/lib/gateway/cache
# Numbers, so that an orchestrator can tell that it is not root.
USER 10001:10001
VOLUME /var/lib/gateway
EXPOSE 8080
# The probe stays on loopback, which no certificate names, and sends no secret.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python", "-IS", "-c", \
    "import http.client as h, os, ssl; \
    c = h.HTTPSConnection('127.0.0.1', 8080, context=ssl._create_unverified_context()) \
    if os.environ.get('GATEWAY_TLS_CERT') else h.HTTPConnection('127.0.0.1', 8080); \
    c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
# Processes that a stdio server leaves behind pass to PID 1, which must reap them.
ENTRYPOINT ["tini", "--", "gateway"]
CMD ["serve", "--host", "0.0.0.0"]

FROM runtime AS stdio
COPY --from=build /opt/tools/bin/uv /opt/tools/bin/uvx /usr/local/bin/
COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
USER 0
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx
USER 10001:10001

# The last stage is the default.
FROM runtime
