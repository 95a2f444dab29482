"""A model's validation on rows that the user brings, in two passes whose results add up over chunks.

| Step | Module |
|---|---|
| Read `by` and `against` | `arguments` |
| Say what each row observed, and what was expected of it | `outcomes` |
| First pass: a bounded sample, and the columns' values | `survey` |
| Choose the groups from those | `groups`, `drift` |
| Second pass: sums by group | `sums` |
| Tables from the sums | `tables`, `run` |
| The user's result, and its charts | `result`, `charts` |
"""
