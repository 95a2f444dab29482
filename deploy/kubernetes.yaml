# A scheduler and four workers. They need the secret dmmi-keys and your build of the image: see README.md.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dmmi
spec:
  podSelector:
    matchLabels: { app: dmmi }
  policyTypes: [Ingress]
  ingress:
    # Workers reach the scheduler and each other, on ports that they choose.
    - from:
        - podSelector:
            matchLabels: { app: dmmi }
    # Clients in this namespace reach the scheduler's port alone.
    - from:
        - podSelector:
            matchLabels: { dmmi-client: "true" }
      ports:
        - { protocol: TCP, port: 8786 }
---
apiVersion: v1
kind: Service
metadata:
  name: dmmi-scheduler
spec:
  type: ClusterIP
  selector: { app: dmmi, role: scheduler }
  ports:
    - { name: tls, port: 8786, targetPort: 8786 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dmmi-scheduler
spec:
  replicas: 1
  strategy: { type: Recreate } # never two schedulers behind the service
  selector:
    matchLabels: { app: dmmi, role: scheduler }
  template:
    metadata:
      labels: { app: dmmi, role: scheduler }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: scheduler
          image: dmmi:0.2.0
          args: [scheduler, /keys, --host, 0.0.0.0, --port, "8786"]
          ports:
            - containerPort: 8786
          startupProbe:
            tcpSocket: { port: 8786 }
            periodSeconds: 2
            failureThreshold: 60
          resources:
            requests: { cpu: "1", memory: 4Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: keys, mountPath: /keys, readOnly: true }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: keys
          secret: { secretName: dmmi-keys, defaultMode: 0440 }
        - name: scratch
          emptyDir: {}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dmmi-worker
spec:
  replicas: 4
  selector:
    matchLabels: { app: dmmi, role: worker }
  template:
    metadata:
      labels: { app: dmmi, role: worker }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: dmmi:0.2.0
          # Keep --memory-limit equal to the limit below. Without it, Dask takes a share by the node's cores.
          args: [worker, /keys, "tls://dmmi-scheduler:8786", --host, 0.0.0.0, --nthreads, "2", --memory-limit, 8GiB]
          resources:
            requests: { cpu: "2", memory: 8Gi }
            limits: { memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: keys, mountPath: /keys, readOnly: true }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: keys
          secret: { secretName: dmmi-keys, defaultMode: 0440 }
        - name: scratch
          emptyDir: {}
