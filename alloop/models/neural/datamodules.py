"""What a Trainer gets in place of the user's DataModule."""

from typing import Any

from alloop.data.feeding.hooks import attached, own_hooks


def stand_in(package: Any, datamodule: Any, loaders: list[Any]) -> Any:
    """It has the user's attributes and batch hooks, but its loaders serve only a round's labelled rows."""

    def hook(name: str) -> Any:
        def call(self: Any, *args: Any) -> Any:
            with attached(datamodule, self.trainer):
                return getattr(datamodule, name)(*args)

        return call

    members = {name: hook(name) for name in own_hooks(datamodule)}
    members["train_dataloader"] = lambda self: loaders[0]
    if len(loaders) > 1:
        members["val_dataloader"] = lambda self: loaders[1]
    members["__getattr__"] = lambda self, name: getattr(datamodule, name)
    made = type(type(datamodule).__name__, (package.LightningDataModule,), members)()
    vars(made).update(_hparams=getattr(datamodule, "hparams", {}), _log_hyperparams=False)
    return made
