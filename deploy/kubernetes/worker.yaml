apiVersion: apps/v1
kind: Deployment
metadata:
  name: int64bot-worker
spec:
  replicas: 3
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: int64bot
      app.kubernetes.io/component: worker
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
        - name: worker
          image: int64bot
          args: [worker, --host, 0.0.0.0, --port, "8000"]
          env:
            - name: INT64BOT_APP_FILE
              value: /run/secrets/int64bot/app.json
            - name: INT64BOT_CONCURRENCY
              value: "1"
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
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 9Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: app, mountPath: /run/secrets/int64bot, readOnly: true}
      volumes:
        - name: data
          emptyDir: {sizeLimit: 30Gi}
        - name: tmp
          emptyDir: {}
        - name: app
          secret: {secretName: int64bot-app, defaultMode: 0440}
