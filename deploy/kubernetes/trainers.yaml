# Pods take tasks until the dataset ends, so `parallelism` may change at any time.
apiVersion: batch/v1
kind: Job
metadata:
  name: trainer
spec:
  parallelism: 2
  suspend: true # Until the data is on the volume.
  # Being preempted or drained is no failure, and bad input is not worth another try.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
      - action: FailJob
        onExitCodes: {operator: In, values: [2]}
  template:
    metadata:
      labels: {app: trainer}
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 15 # The launcher's --grace is 10.
      containers:
        - name: main
          # For your own program: [gradwell, run, --, python, train.py]
          command: [gradwell, train, /mnt/shared/train.csv, --out=/mnt/shared/model.safetensors]
          env:
            # All pods of this Job are one run, so one that is replaced adds no files to the dataset.
            - name: GRADWELL_RUN
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['controller-uid']"}}
          resources:
            requests: {cpu: 1, memory: 1Gi}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
      volumes:
        # A DataLoader's workers pass batches through /dev/shm, and a container's own has only 64 MB.
        - name: shm
          emptyDir: {medium: Memory}
