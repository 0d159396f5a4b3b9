name: Game designer
insights: [context/design/insights-log.md]
insight_capture: mandatory
pages:
  - title: Design pillars
    paths: [context/design/pillars.md]
    collects:
      - heading: Evidence for
        ask: What did this session show in favour of a pillar?
        cues: [confirms, supports, reinforces, fits, serves]
      - heading: Evidence against
        ask: What did this session show against a pillar?
        cues: [contradicts, undermines, conflicts, breaks, violates, against]
synthesis:
  - What does it mean for the design pillars?
