# What the on-call agent's scripted model answers.
- text: I will read the logs.
  tool_calls: [{name: read_logs}]
- - when: last.state == 'completed' && last.output.lines[size(last.output.lines) - 1].contains('pool')
    text: |
      {"summary": "The shop is down: it has no database connection left.",
       "findings": ["Its health check answers 503.", "Its log says that all 20 connections are in use."],
       "contributing_factor": "Connections leak, and only a restart frees them.",
       "impact": "No order can be read, and nothing can be refunded.",
       "priority": "critical", "confidence": 0.9,
       "recommendations": ["Find the code that does not give its connections back."]}
  - text: '{"summary": "The shop''s log shows no fault.", "findings": [], "priority": "low", "confidence": 0.8}'
