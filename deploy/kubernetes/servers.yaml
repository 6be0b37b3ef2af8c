# Servers claim their indexes in etcd, so they need no stable names.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
spec:
  replicas: 3 # The masters' --servers. Any more are spares.
  # A new pod waits as a spare, and the old one then hands its shards to it.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  minReadySeconds: 30
  selector:
    matchLabels: {app: server}
  template:
    metadata:
      labels: {app: server}
    spec:
      terminationGracePeriodSeconds: 30 # A handover takes up to 25.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app: server}
      containers:
        - name: main
          command:
            - gradwell
            - server
            - --listen=$(POD_IP):7000
            - --http=[::]:7080 # IPv4 too, and loopback, which `kubectl port-forward` dials.
            - --threads=2
            - --memory-limit=6G
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            # A shard's copies are kept on different hosts, and a pod's own name says nothing of that.
            - name: GRADWELL_HOST
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources:
            requests: {cpu: 2, memory: 8Gi}
            limits: {memory: 8Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: server}
