apiVersion: apps/v1
kind: Deployment
metadata:
  name: recommender
  labels:
    driftmon/sidecar: "true" # the only change to the application
spec:
  replicas: 3
  selector:
    matchLabels: {app: recommender}
  template:
    metadata:
      labels: {app: recommender}
    spec:
      containers:
        - name: recommender
          image: registry.example.com/recommender:1.0
          ports:
            - {name: http, containerPort: 8080}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
