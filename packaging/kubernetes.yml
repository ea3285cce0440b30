# Two daemons on PostgreSQL. install.md says how to make the secrets `fanfare-keys` and `fanfare-database`.
apiVersion: v1
kind: ConfigMap
metadata: { name: fanfare }
data:
  fanfare.toml: |
    region = "PK"
    time_zone = "Asia/Karachi"

    [apps.main.fcm]
    service_account = "/run/keys/fcm-key.json"
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: fanfare }
spec:
  replicas: 2
  # An old daemon must not run while a new one migrates the database.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: fanfare }
  template:
    metadata:
      labels: { app: fanfare }
    spec:
      # A stop waits for `request_timeout`, and then up to 15 s to store the last outcomes.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        # Lets the image's user read the keys.
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: fanfare
          image: registry.example.com/fanfare:0.1.0
          ports:
            - { name: http, containerPort: 8080 }
          env:
            - name: FANFARE_DATABASE
              valueFrom:
                secretKeyRef: { name: fanfare-database, key: url }
          # The port opens after the migrations, which may take 15 minutes on a large database.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          # It waits up to 3 s for the database.
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/fanfare, readOnly: true }
            - { name: keys, mountPath: /run/keys, readOnly: true }
            # Imports sort their rows here.
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: settings, configMap: { name: fanfare } }
        - { name: keys, secret: { secretName: fanfare-keys, defaultMode: 0440 } }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata: { name: fanfare }
spec:
  selector: { app: fanfare }
  ports:
    - { name: http, port: 8080, targetPort: http }
