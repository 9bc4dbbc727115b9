apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: petserve
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: petserve }
