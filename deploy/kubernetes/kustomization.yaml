apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]
# Add decision-log to turn the decision log on.
components: []
images:
  # Set newName to where you pushed the image.
  - { name: petserve, newName: registry.example.com/petserve, newTag: 0.3.0 }
configMapGenerator:
  - name: petserve
    literals:
      - MLFLOW_TRACKING_URI=http://mlflow:5000
      # Models in memory may take half of the container's limit.
      - PET_CACHE_BYTES=2147483648
      # This turns gRPC on.
      # - PET_GRPC_PORT=8001
