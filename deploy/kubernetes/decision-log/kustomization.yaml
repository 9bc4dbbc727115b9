# The decision log, on a volume that all the replicas share. See docs/reference/log.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [claim.yaml]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: petserve
      spec:
        template:
          spec:
            # Or each mount would open the log's files to the group.
            securityContext: { fsGroupChangePolicy: OnRootMismatch }
            containers:
              - name: service
                env:
                  - { name: PET_DECISION_LOG, value: /var/lib/pet/decisions }
                volumeMounts:
                  - { name: decisions, mountPath: /var/lib/pet }
            volumes:
              - { name: decisions, persistentVolumeClaim: { claimName: petserve-decisions } }
