# One is active, and the other stands by.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: master
spec:
  replicas: 2
  selector:
    matchLabels: {app: master}
  template:
    metadata:
      labels: {app: master}
    spec:
      terminationGracePeriodSeconds: 10
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app: master}
      containers:
        - name: main
          command:
            - gradwell
            - master
            - --listen=$(POD_IP):7000
            - --http=[::]:7080 # IPv4 too, and loopback, which `kubectl port-forward` dials.
            - --servers=3
            - --checkpoint-dir=/mnt/shared/checkpoints
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: master
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: master}
