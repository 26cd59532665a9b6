# Three nodes with TLS and tokens. docs/deployment.md has the steps that found and seed them.
name: petrel

x-node: &node
  image: petrel:0.2.0
  pull_policy: never
  # The files of `petrel init` are private to whoever ran it.
  user: ${PETREL_USER:?set it to the UID:GID that ran petrel init}
  read_only: true
  cap_drop: [ALL]
  security_opt: ['no-new-privileges:true']
  environment:
    PETREL_ENDPOINTS: n1:7401,n2:7401,n3:7401
  restart: unless-stopped
  stop_grace_period: 20s
  healthcheck:
    test: [CMD, petrel-node, ready]
    interval: 10s
    timeout: 5s

# Each mounts its folder and not the files in it, or it would never see a new certificate.
services:
  n1:
    <<: *node
    volumes:
      - n1:/var/lib/petrel
      - ${PETREL_DIR:?set it to the absolute path that petrel init wrote}/n1:/etc/petrel:ro
  n2:
    <<: *node
    volumes:
      - n2:/var/lib/petrel
      - ${PETREL_DIR}/n2:/etc/petrel:ro
  n3:
    <<: *node
    volumes:
      - n3:/var/lib/petrel
      - ${PETREL_DIR}/n3:/etc/petrel:ro

volumes:
  n1:
  n2:
  n3:
