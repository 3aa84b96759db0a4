# Gives the official 0.1.0 and 0.1.1 runtimes the tools and compaction of the later `sdk` profile.
- {id: server, name: '@deepseek-ai/dsh-sdk-jsonrpc-server'}
- {id: model, name: '@deepseek-ai/dsh-llm-deepseek'}
- id: agent
  name: '@deepseek-ai/dsh-agent-spine-demo'
  config: {workspaceContext: false}
- id: log
  name: '@deepseek-ai/dsh-session-persistence-jsonl'
  config:
    root: !!js process.env.DSH_SESSION_ROOT
- {id: checkpoints, name: '@deepseek-ai/dsh-session-checkpoint-policy'}
- {id: projections, name: '@deepseek-ai/dsh-session-projection'}
- {id: processes, name: '@deepseek-ai/dsh-subprocess-local'}
- {id: shell, name: '@deepseek-ai/dsh-bash-local'}
- {id: files, name: '@deepseek-ai/dsh-fs-local'}
- {id: file-tools, name: '@deepseek-ai/dsh-tool-fs'}
- {id: editor, name: '@deepseek-ai/dsh-tool-str-replace-editor'}
- {id: todo, name: '@deepseek-ai/dsh-tool-todo', config: {allowParallelInProgress: true}}
- {id: goals, name: '@deepseek-ai/dsh-goal'}
- {id: goal-rounds, name: '@deepseek-ai/dsh-goal-round-driver'}
- {id: goal-tools, name: '@deepseek-ai/dsh-tool-goal'}
- {id: questions, name: '@deepseek-ai/dsh-user-questions'}
- {id: plans, name: '@deepseek-ai/dsh-plan-mode', config: {section: Make a plan.}}
- {id: tokens, name: '@deepseek-ai/dsh-token-meter'}
- {id: compaction, name: '@deepseek-ai/dsh-compaction-basic'}
- {id: pruner, name: '@deepseek-ai/dsh-compaction-tool-result-pruner'}
- {id: reminder, name: '@deepseek-ai/dsh-repeat-tool-reminder'}
- {id: children, name: '@deepseek-ai/dsh-subagent'}
- {id: spawner, name: '@deepseek-ai/dsh-subagent-spawn-in-process', config: {providerName: spawn}}
- {id: forker, name: '@deepseek-ai/dsh-subagent-fork-in-process', config: {providerName: fork}}
- id: delegation
  name: '@deepseek-ai/dsh-tool-subagent'
  config: {provider: spawn, toolName: subagent, backgroundMode: continuable}
- id: forking
  name: '@deepseek-ai/dsh-tool-subagent'
  config: {provider: fork, toolName: subagent_fork, backgroundMode: one-shot}
- {id: child-control, name: '@deepseek-ai/dsh-tool-subagent-control'}
- {id: child-list, name: '@deepseek-ai/dsh-tool-subagent-control/list-agents'}
- {id: workflows, name: '@deepseek-ai/dsh-workflow-worker-thread', config: {provider: spawn}}
- {id: workflow-tool, name: '@deepseek-ai/dsh-tool-workflow'}
