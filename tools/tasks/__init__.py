"""The tasks: for each, the way from a user's files to a net, a score and a prediction. Nothing heavy loads here."""

TASKS = "classes", "labels", "regression", "segmentation", "detection", "image-to-image", "text"
"""The values of `import --task`. Each names a module of this folder, with _ for -, whose `TASK` is a `Task`."""
