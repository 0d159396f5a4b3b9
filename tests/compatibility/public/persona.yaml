name: Chef
insights: [kitchen/insights.md]
insight_capture: mandatory
pages:
  - title: Menu
    paths: [kitchen/menu.md]
    kind: outline
    shows: [specials]
    collects:
      - heading: Complaints
        ask: What was sent back?
        cues: [bland, cold]
  - title: Hypothesis
    paths: [kitchen/hypothesis.md]
    kind: hypothesis
  - title: Recipes
    paths: [kitchen/recipes]
    kind: folder
synthesis:
  - What does it mean for the menu?
