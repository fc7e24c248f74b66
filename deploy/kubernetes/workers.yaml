# Needs the secret `onset-worker`, whose key `token` is a token of the role worker.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: onset-workers
spec:
  replicas: 4
  selector:
    matchLabels:
      app: onset-worker
  template:
    metadata:
      labels:
        app: onset-worker
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
      containers:
        - name: worker
          image: onset
          args: [worker, "--server=onset:7461", --certificate=/tls/tls.crt, --memory=2GB]
          env:
            - name: ONSET_TOKEN
              valueFrom:
                secretKeyRef:
                  name: onset-worker
                  key: token
          resources:
            requests:
              cpu: "1"
              memory: 1Gi
            limits:
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tls
              mountPath: /tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: onset-tls
            items:
              - key: tls.crt
                path: tls.crt
