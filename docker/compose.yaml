# From this folder: mkdir data, put jobs.yaml with `scheduler: tcp://scheduler:8786` and its AOIs
# there, make it writable for user 1000, then: docker compose build && docker compose run --rm job
# No port is published, since whoever reaches a dask scheduler can run code on its workers.
x-s2superf: &s2superf
  image: s2superf:cuda
  pull_policy: never
  init: true
  environment: { XDG_CACHE_HOME: /data/cache }
  volumes: ["./data:/data"]

x-worker: &worker
  <<: *s2superf
  command: [dask, worker, "tcp://scheduler:8786", --nthreads=4, --resources=GPU=1]
  depends_on: [scheduler]
  restart: unless-stopped

services:
  scheduler:
    <<: *s2superf
    # The others use the image that this one builds.
    build:
      context: ..
      dockerfile: docker/Dockerfile.cuda
      args: { TORCH_BUILD: "${TORCH_BUILD:-cu126}" }
    command: [dask, scheduler, --no-dashboard]

  # One worker for each GPU. For the second: docker compose --profile two-gpus up --detach worker-1
  worker-0:
    <<: *worker
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, device_ids: ["0"], capabilities: [gpu] }]
  worker-1:
    <<: *worker
    profiles: [two-gpus]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, device_ids: ["1"], capabilities: [gpu] }]

  job:
    <<: *s2superf
    command: [s2superf, batch, /data/jobs.yaml]
    depends_on: [worker-0]
