# A scheduler and two workers on one machine. See README.md.
name: dmmi

x-member: &member
  image: dmmi:0.2.0
  pull_policy: never
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - keys:/keys:ro
    - /tmp # on disk, since workers spill there

services:
  keys:
    <<: *member
    command: [keys, /keys]
    volumes: ["keys:/keys", /tmp]
    network_mode: none

  scheduler:
    <<: *member
    command: [scheduler, /keys, --host, 0.0.0.0, --port, "8786"]
    ports: ["127.0.0.1:8786:8786"]
    depends_on:
      keys: { condition: service_completed_successfully }

  worker:
    <<: *member
    # Keep --memory-limit equal to the limit below. Without it, Dask takes a share by the host's cores.
    command: [worker, /keys, "tls://scheduler:8786", --host, 0.0.0.0, --nthreads, "2", --memory-limit, 4GiB]
    depends_on: [scheduler]
    restart: on-failure
    deploy:
      replicas: 2
      resources:
        limits: { memory: 4g }

volumes:
  keys:
