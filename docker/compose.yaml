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
    build: { context: .., dockerfile: docker/Dockerfile.cuda }
    command: [dask, scheduler, --no-dashboard]

  # One worker for each GPU.
  worker-0:
    <<: *worker
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, device_ids: ["0"], capabilities: [gpu] }]
  worker-1:
    <<: *worker
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, device_ids: ["1"], capabilities: [gpu] }]

  job:
    <<: *s2superf
    command: [s2superf, batch, /data/jobs.yaml]
    depends_on: [worker-0, worker-1]
