# Three members, which take only clients and peers that have a certificate.
apiVersion: v1
kind: Service
metadata:
  name: etcd
spec:
  clusterIP: None
  publishNotReadyAddresses: true # None is ready until they have found each other.
  selector: {app: etcd}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd
spec:
  serviceName: etcd
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: etcd}
  template:
    metadata:
      labels: {app: etcd}
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app: etcd}
      containers:
        - name: main
          command:
            - etcd
            - --name=$(POD_NAME)
            - --data-dir=/mnt/data/etcd
            - --auto-compaction-retention=1
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --advertise-client-urls=https://$(POD_NAME).etcd.gradwell.svc.cluster.local:2379
            - --initial-advertise-peer-urls=https://$(POD_NAME).etcd.gradwell.svc.cluster.local:2380
            - --initial-cluster=etcd-0=https://etcd-0.etcd.gradwell.svc.cluster.local:2380,etcd-1=https://etcd-1.etcd.gradwell.svc.cluster.local:2380,etcd-2=https://etcd-2.etcd.gradwell.svc.cluster.local:2380
            - --client-cert-auth
            - --trusted-ca-file=/mnt/secrets/ca.crt
            - --cert-file=/mnt/secrets/etcd.crt
            - --key-file=/mnt/secrets/etcd.key
            - --peer-client-cert-auth
            - --peer-trusted-ca-file=/mnt/secrets/ca.crt
            - --peer-cert-file=/mnt/secrets/etcd.crt
            - --peer-key-file=/mnt/secrets/etcd.key
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: http, containerPort: 2381}
          # /health fails without a quorum, which no restart would mend.
          livenessProbe:
            tcpSocket: {port: http}
            initialDelaySeconds: 60
          readinessProbe:
            httpGet: {path: /health, port: http}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          volumeMounts:
            - {name: secrets, mountPath: /mnt/secrets, readOnly: true}
            - {name: data, mountPath: /mnt/data}
      volumes:
        - name: secrets
          secret: {secretName: etcd, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 8Gi
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: etcd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: etcd}
