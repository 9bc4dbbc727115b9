# A team's set-up on one machine. See docs/deployment.md.
name: petserve

x-petserve: &petserve
  build: ..
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  db:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the temporary server of the first start answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
      start_period: 60s

  # From the service's image, so that both run the same version of MLflow.
  mlflow:
    <<: *petserve
    entrypoint: [mlflow, server]
    command:
      - --backend-store-uri=postgresql+psycopg2://mlflow@db/mlflow
      - --artifacts-destination=/srv/artifacts
      - --host=0.0.0.0
      - --workers=2
      - --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
    environment:
      PGPASSWORD: *password
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    # MLflow has no authentication here, so only this machine may reach it.
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["artifacts:/srv/artifacts"]
    tmpfs: [/tmp]
    depends_on:
      db: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:5000/health')"]
      interval: 10s
      start_period: 120s

  service:
    <<: *petserve
    environment:
      MLFLOW_TRACKING_URI: http://mlflow:5000
      PET_API_KEYS: ${PET_API_KEYS:?choose the keys that callers will send}
      # Any value turns the decision log on, in the volume `home`.
      PET_DECISION_LOG: ${PET_DECISION_LOG:+/home/pet/decisions}
    # For gRPC, add PET_GRPC_PORT: 8001 above, and "127.0.0.1:8001:8001" here.
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["models:/var/cache/pet", "home:/home/pet"]
    tmpfs: [/tmp]
    mem_limit: 4g
    stop_grace_period: 65s
    depends_on:
      mlflow: { condition: service_healthy }

volumes:
  artifacts:
  database:
  home:
  models:
