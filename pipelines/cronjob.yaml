# The volume holds the job file, its AOIs, the results, unfinished work and the cache.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: s2superf
spec:
  schedule: "15 5 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      podFailurePolicy:
        rules:
          - action: FailJob # a retry would end the same way
            onExitCodes: { operator: In, values: [1, 2, 3, 4] }
      template:
        spec:
          restartPolicy: Never
          securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 }
          containers:
            - name: s2superf
              image: s2superf:cuda # built from docker/Dockerfile.cuda, in your registry
              command: [s2superf, batch, /data/jobs.yaml, --device, cuda, --log-format, json]
              env: [{ name: XDG_CACHE_HOME, value: /data/cache }]
              resources:
                requests: { cpu: "4", memory: 8Gi }
                limits: { cpu: "4", memory: 16Gi, nvidia.com/gpu: 1 }
              volumeMounts:
                - { name: data, mountPath: /data }
          volumes:
            - name: data
              persistentVolumeClaim: { claimName: s2superf }
