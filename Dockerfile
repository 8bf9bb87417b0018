FROM node:22-slim AS build
WORKDIR /build
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY scripts scripts
COPY src src
COPY workers workers
RUN npm run build
RUN npm prune --omit=dev --ignore-scripts

FROM rclone/rclone:1.73 AS rclone

FROM node:22-slim
COPY --from=rclone /usr/local/bin/rclone /usr/local/bin/
# Node has its own authorities, so its image has none for rclone.
COPY --from=rclone /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
WORKDIR /app
COPY --from=build /build/package.json ./
COPY --from=build /build/node_modules node_modules
COPY --from=build /build/dist dist
# A new volume takes its owner from this directory.
RUN install -d -o node -g node -m 700 /data
RUN ln -s /app/dist/src/cli/main.js /usr/local/bin/longhaul
ENV NODE_ENV=production LONGHAUL_DATA_DIR=/data
# The image's "node" user, by number, so that Kubernetes can tell that it is not root.
USER 1000:1000
EXPOSE 8420 9420
ENTRYPOINT ["longhaul"]
CMD ["serve"]
