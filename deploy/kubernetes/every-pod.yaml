# A patch, whose own kind and name do not count.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-pod
spec:
  template:
    spec:
      automountServiceAccountToken: false
      # A service's links would be variables such as ETCD_PORT, and etcd reads those.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: main
          image: gradwell
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
