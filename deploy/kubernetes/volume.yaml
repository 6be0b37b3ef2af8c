# For checkpoints, the data and the model. Its storage class must let many nodes write.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: shared
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
