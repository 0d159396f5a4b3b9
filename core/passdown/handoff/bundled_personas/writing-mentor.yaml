name: Writing mentor
insights: [context/author/craft-insights.md]
insight_capture: mandatory
pages:
  - title: Writer's profile
    paths: [context/author/profile.md]
    shows: [focus, curriculum, goal, state, project]
    collects:
      - heading: Current goals
        ask: Has the writer taken on a new goal?
        cues: [goal, aims, deadline]
      - heading: Working state
        ask: How is the work going for the writer?
synthesis:
  - What does it mean for the curriculum?
