# First: docker compose run --rm coordinator certificate --store /data/store YOUR_HOST
# Then:  docker compose up --detach
# The admin token: docker compose exec coordinator cat /data/store/token
services:
  coordinator:
    build:
      context: ../..
      dockerfile: deploy/container/Dockerfile
    image: onset
    ports:
      - "7461:7461"
      - "7462:7462"
    volumes:
      - data:/data
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    restart: unless-stopped

volumes:
  data:
