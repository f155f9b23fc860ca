# From the repository's root: docker build -f sample-app/Dockerfile -t shop:0.1.0 .
FROM node:22-slim
WORKDIR /app
COPY . .
RUN npm run build:sample
USER node
# Node itself, not npm, so that it gets the SIGTERM.
CMD ["node", "sample-app/dist/main.js"]
