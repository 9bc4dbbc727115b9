apiVersion: apps/v1
kind: Deployment
metadata:
  name: petserve
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: petserve }
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: petserve }
    spec:
      # Service links would set variables such as PET_PORT and MLFLOW_PORT.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 70
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: service
          image: petserve
          ports:
            - { name: http, containerPort: 8000 }
            - { name: grpc, containerPort: 8001 }
          envFrom:
            - configMapRef: { name: petserve }
            # Credentials for MLflow or its artifact store, where they need any.
            - secretRef: { name: petserve-mlflow, optional: true }
          env:
            - name: PET_API_KEYS
              valueFrom:
                secretKeyRef: { name: petserve, key: api-keys }
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { cpu: "2", memory: 4Gi }
          startupProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /health/ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /health/live, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Requests keep arriving until every node has heard that the pod is leaving.
            preStop:
              exec: { command: [sleep, "5"] }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: models, mountPath: /var/cache/pet }
            - { name: home, mountPath: /home/pet }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: models, emptyDir: { sizeLimit: 10Gi } }
        - { name: home, emptyDir: { sizeLimit: 100Mi } }
        - { name: tmp, emptyDir: { sizeLimit: 4Gi } }
