apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: petserve-decisions
spec:
  # Its file system must lock files across machines, as NFS 4 does.
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 50Gi }
