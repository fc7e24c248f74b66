# From the repository's root: docker build -f deploy/container/Dockerfile -t onset .
FROM debian:12 AS build
COPY . /source
WORKDIR /source
RUN deploy/setup && apt-get install --yes --no-install-recommends dpkg-dev file \
    && cpack --config build/release/CPackConfig.cmake -B /package

FROM debian:12-slim
COPY --from=build /package/*.deb /tmp/
RUN apt-get update && apt-get install --yes /tmp/*.deb && rm -r /tmp/*.deb /var/lib/apt/lists \
    && useradd --system --uid 7461 onset && install -d -o onset -m 700 /data
USER 7461
VOLUME /data
EXPOSE 7461 7462
ENTRYPOINT ["onset"]
CMD ["serve", "--store", "/data/store", "--listen", "0.0.0.0:7461"]
