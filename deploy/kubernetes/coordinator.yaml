# Needs the TLS secret `onset-tls`, valid for the name `onset` and for the one that users dial.
apiVersion: v1
kind: Service
metadata:
  name: onset
spec:
  selector:
    app: onset-coordinator
  ports:
    - name: grpc
      port: 7461
    - name: https
      port: 7462
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: onset
spec:
  serviceName: onset
  replicas: 1
  selector:
    matchLabels:
      app: onset-coordinator
  template:
    metadata:
      labels:
        app: onset-coordinator
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 7461
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: coordinator
          image: onset
          args:
            - serve
            - --store=/data/store
            - --listen=0.0.0.0:7461
            - --workers=0
            - --task-memory=2GB
            - --certificate=/tls/tls.crt
            - --private-key=/tls/tls.key
          readinessProbe:
            httpGet:
              path: /healthz
              port: 7462
              scheme: HTTPS
          resources:
            requests:
              cpu: 500m
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /data
            - name: tls
              mountPath: /tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: onset-tls
  # Block storage: a store on NFS is refused.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 100Gi
