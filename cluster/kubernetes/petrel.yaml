# Three nodes with TLS and tokens. docs/deployment.md has the steps that found and seed them.
apiVersion: v1
kind: Namespace
metadata:
  name: petrel
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: Service
metadata:
  name: nodes
  namespace: petrel
spec:
  clusterIP: None
  # No node is ready until a majority have found each other, by these names.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: petrel
  ports:
    - { name: client, port: 7401 }
    - { name: peer, port: 7501 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: petrel
  namespace: petrel
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: petrel
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: petrel
  namespace: petrel
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: petrel
  ingress:
    - ports: [{ port: client }]
    - ports: [{ port: peer }]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: petrel
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: petrel
  namespace: petrel
spec:
  serviceName: nodes
  replicas: 3
  # In order, the first would wait for ever to be ready without the second.
  podManagementPolicy: Parallel
  # A replaced member is ready a moment before it has its vote.
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: petrel
  template:
    metadata:
      labels:
        app.kubernetes.io/name: petrel
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 20
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: petrel
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: petrel
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Otherwise every start would open the node's key to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: petrel
          image: petrel:0.2.0
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: PETREL_FILES
              value: /etc/petrel/$(POD_NAME).
            - name: PETREL_ENDPOINTS
              value: petrel-0.nodes.petrel.svc:7401,petrel-1.nodes.petrel.svc:7401,petrel-2.nodes.petrel.svc:7401
          ports:
            - { name: client, containerPort: 7401 }
            - { name: peer, containerPort: 7501 }
          # An hour, since a pod with an empty volume listens on nothing until it is seeded or the others have a leader.
          startupProbe:
            httpGet: { scheme: HTTPS, port: client, path: /healthz }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 1800
          # The watchdog deals with a hung node, and gives it 5 minutes to load. This is for when that has failed.
          livenessProbe:
            httpGet: { scheme: HTTPS, port: client, path: /healthz }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 36
          readinessProbe:
            httpGet: { scheme: HTTPS, port: client, path: /readyz }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          # No limit on the processor: a leader that is throttled for its election timeout is deposed.
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /var/lib/petrel }
            # With a subPath, a new certificate would never reach the pod.
            - { name: files, mountPath: /etc/petrel, readOnly: true }
      volumes:
        - name: files
          secret:
            secretName: petrel
            defaultMode: 288 # 0440
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
