apiVersion: apps/v1
kind: Deployment
metadata:
  name: int64bot-web
spec:
  replicas: 2
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: int64bot
      app.kubernetes.io/component: web
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set INT64BOT_ variables
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: web
          image: int64bot
          args: [serve, --host, 0.0.0.0, --port, "8000", --no-worker, --watch, /etc/int64bot/watch.toml]
          env:
            - name: INT64BOT_APP_FILE
              value: /run/secrets/int64bot/app.json
          envFrom:
            - secretRef:
                name: int64bot-environment
          ports:
            - name: http
              containerPort: 8000
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            failureThreshold: 60
          # Not /healthz: a restart frees no disk, and does not bring the database back.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: app, mountPath: /run/secrets/int64bot, readOnly: true}
            - {name: watch, mountPath: /etc/int64bot, readOnly: true}
      volumes:
        - name: data
          emptyDir: {sizeLimit: 2Gi}
        - name: tmp
          emptyDir: {}
        - name: app
          secret: {secretName: int64bot-app, defaultMode: 0440}
        - name: watch
          configMap: {name: int64bot-watch}
---
apiVersion: v1
kind: Service
metadata:
  name: int64bot
spec:
  selector:
    app.kubernetes.io/name: int64bot
    app.kubernetes.io/component: web
  ports:
    - {name: http, port: 80, targetPort: http}
---
# GitHub gives a delivery one chance, so one webhook stays up while nodes are drained.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: int64bot-web
spec:
  minAvailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: int64bot
      app.kubernetes.io/component: web
---
# Only the webhook is public. Reach the other routes with `kubectl port-forward service/int64bot 8000:80`.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: int64bot
spec:
  tls:
    - hosts: [bot.example.org]
      secretName: int64bot-tls
  rules:
    - host: bot.example.org
      http:
        paths:
          - path: /webhook
            pathType: Exact
            backend:
              service:
                name: int64bot
                port: {name: http}
