"""The models that estimate what a value will be once its late reports are in. `outlook.Nowcaster` says what one must do."""
