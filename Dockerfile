FROM python:3.11-slim AS build
# For any processor with AVX2, or Numba would compile again on each new machine.
# On Arm, pet/compiled.py takes generic code instead.
ENV NUMBA_CACHE_DIR=/opt/kernels NUMBA_CPU_NAME=x86-64-v3
WORKDIR /source
COPY requirements.txt .
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir --no-deps -r requirements.txt
COPY . .
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps .
# Away from the source, so that it is the installed copy whose kernels are cached.
WORKDIR /opt
RUN /opt/venv/bin/python -m service.models.warming

FROM python:3.11-slim
RUN useradd --create-home --uid 10001 pet && install -d -o pet /var/cache/pet /srv/artifacts
COPY --from=build /opt/venv /opt/venv
COPY --from=build --chown=pet /opt/kernels /opt/kernels
ENV NUMBA_CACHE_DIR=/opt/kernels NUMBA_CPU_NAME=x86-64-v3
ENV PATH=/opt/venv/bin:$PATH PET_HOST=0.0.0.0 PET_PORT=8000 PET_CACHE_DIR=/var/cache/pet
ENV XDG_CACHE_HOME=/tmp/cache
# Promotion's locks and the embedded store stay writable under a read-only root.
VOLUME /home/pet
USER 10001
WORKDIR /home/pet
# The second is for gRPC, which PET_GRPC_PORT=8001 turns on.
EXPOSE 8000 8001
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD python -c "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['PET_PORT'])); c.request('GET', '/health/ready'); exit(c.getresponse().status != 200)"
ENTRYPOINT ["pet"]
CMD ["serve"]
