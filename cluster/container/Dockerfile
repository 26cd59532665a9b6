# From the root of the checkout: docker build -f cluster/container/Dockerfile -t petrel:0.2.0 .
FROM node:24-bookworm-slim AS build
WORKDIR /opt/petrel
COPY package.json package-lock.json ./
# LevelDB ships prebuilt, and needs no script.
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY scripts/build.js scripts/bundle.js scripts/
COPY scripts/bundle scripts/bundle
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM node:24-bookworm-slim
WORKDIR /opt/petrel
COPY --from=build /opt/petrel/package.json ./
COPY --from=build /opt/petrel/node_modules node_modules
COPY --from=build /opt/petrel/dist/src dist/src
COPY --from=build /opt/petrel/dist/bundles/exec dist/bundles/exec
COPY --from=build /opt/petrel/dist/dashboard dist/dashboard
COPY cluster/container/petrel-node /usr/local/bin/
# A new volume takes this folder's mode. Whichever user runs the node makes a private folder in it.
RUN ln -s /opt/petrel/dist/src/cli/main.js /usr/local/bin/petrel && install -d -m 1777 /var/lib/petrel
USER 1000:1000
EXPOSE 7401 7501
ENTRYPOINT ["petrel-node"]
CMD ["run"]
