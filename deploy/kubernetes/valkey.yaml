# One broker, with the durable rooms on its volume. Leave this file out if LAPPS_BROKER names another.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lapps-valkey
spec:
  replicas: 1
  # Two at once would split the cluster.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: lapps-valkey
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lapps-valkey
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: valkey
          image: valkey/valkey:9.1-alpine
          args: [valkey-server, --protected-mode, "no", --save, "", --appendonly, "yes", --dir, /data,
                 --maxmemory, 256mb, --maxmemory-policy, noeviction]
          ports:
            - name: valkey
              containerPort: 6379
          readinessProbe:
            tcpSocket:
              port: valkey
            periodSeconds: 2
          resources:
            requests:
              cpu: 100m
              memory: 512Mi
            limits:
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /data
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: lapps-valkey
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: lapps-valkey
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 2Gi
---
apiVersion: v1
kind: Service
metadata:
  name: lapps-valkey
spec:
  selector:
    app.kubernetes.io/name: lapps-valkey
  ports:
    - name: valkey
      port: 6379
      targetPort: valkey
---
# It has no password, so only the nodes may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lapps-valkey
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: lapps-valkey
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: lapps
      ports:
        - port: valkey
