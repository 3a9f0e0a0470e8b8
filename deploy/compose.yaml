# Three nodes, their broker and a proxy, for Compose and for Swarm. See docs/running/containers.md.

services:
  proxy:
    image: nginx:1.28-alpine
    user: nginx
    ports:
      # Swarm's routing mesh would hide the client's address.
      - { target: 8080, published: 8080, mode: host }
    configs:
      - { source: nginx, target: /etc/nginx/nginx.conf }
    networks: [front]
    cap_drop: [ALL]
    ulimits:
      nofile: { soft: 65536, hard: 65536 }
    # The image's SIGQUIT would wait for every WebSocket to end.
    stop_signal: SIGTERM
    deploy:
      mode: global
      restart_policy: { condition: any }

  node:
    image: ${IMAGE:-lapps}
    environment:
      LAPPS_BROKER: redis://valkey:6379
      LAPPS_NAME: app
      LAPPS_DRAIN: "20"
      # Wherever Docker puts the network. Only the proxy is published, and it overwrites X-Forwarded-For.
      LAPPS_TRUSTED_PROXY: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16
    networks: [front, broker]
    read_only: true
    volumes:
      - { type: tmpfs, target: /tmp }
    cap_drop: [ALL]
    ulimits:
      nofile: { soft: 65536, hard: 65536 }
    # The drain, 5 s of shutdown_timeout, and some to spare.
    stop_grace_period: 30s
    deploy:
      replicas: 3
      # The name `node` gives the proxy each container's own address.
      endpoint_mode: dnsrr
      restart_policy: { condition: any }
      update_config: { parallelism: 1, order: start-first, failure_action: rollback }

  valkey:
    image: valkey/valkey:9.1-alpine
    # It has no password, so only the nodes are on its network.
    command: [valkey-server, --protected-mode, "no", --save, "", --appendonly, "yes",
              --maxmemory, 256mb, --maxmemory-policy, noeviction]
    networks: [broker]
    # Durable rooms are here. In a swarm a volume is on one machine, so add a placement constraint.
    volumes:
      - { type: volume, source: valkey, target: /data }
    deploy:
      restart_policy: { condition: any }

networks:
  front: {}
  broker: { internal: true }

volumes:
  valkey: {}

configs:
  nginx: { file: ./nginx.conf }
