# The shop as API pods that only enqueue, and worker pods that run the jobs. It needs an image
# built from the Dockerfile beside this file, and a secret:
#   kubectl create secret generic shop --from-literal=DATABASE_URL=postgres://...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-api
spec:
  replicas: 2
  selector:
    matchLabels: { app: shop, role: api }
  template:
    metadata:
      labels: { app: shop, role: api }
    spec:
      # The preStop pause, then time for open requests to end.
      terminationGracePeriodSeconds: 30
      containers:
        - name: shop
          image: shop:0.1.0
          envFrom:
            - secretRef: { name: shop }
          env:
            - { name: HOST, value: 0.0.0.0 }
            - { name: WORKERS, value: 'false' }
          ports:
            - { name: http, containerPort: 3000 }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
          lifecycle:
            # Requests still arrive until the Service has noticed that the pod is going.
            preStop:
              exec: { command: [sleep, '5'] }
          # Two minutes to connect and migrate.
          startupProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: { path: /health/ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-worker
spec:
  replicas: 2
  selector:
    matchLabels: { app: shop, role: worker }
  template:
    metadata:
      labels: { app: shop, role: worker }
    spec:
      # Running jobs get `shutdownTimeout` (20 s); the rest is for aborting and handing them back.
      terminationGracePeriodSeconds: 40
      containers:
        - name: shop
          image: shop:0.1.0
          envFrom:
            - secretRef: { name: shop }
          env:
            - { name: HOST, value: 0.0.0.0 }
            - { name: WORKERS, value: 'true' }
          ports:
            - { name: http, containerPort: 3000 }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
          startupProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 2
            failureThreshold: 60
          # Longer than the `lease` (30 s), so that a busy handler is not killed while it owns its job.
          livenessProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # A worker gets no traffic; this keeps a rollout from going on without a database.
          readinessProbe:
            httpGet: { path: /health/ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
---
# Inside the cluster only: the shop has no login.
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: { app: shop, role: api }
  ports:
    - { port: 80, targetPort: http }
